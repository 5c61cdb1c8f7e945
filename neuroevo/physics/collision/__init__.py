"""mj_collision: which geoms touch, and where.

`pairs` lists the geoms that may, and `scene` tests them. To add a pair of geom types, write its
function and a row of `colliders.COLLIDERS`.
"""
