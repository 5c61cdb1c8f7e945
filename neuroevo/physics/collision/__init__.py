"""mj_collision: which geoms touch, and where.

`pairs` lists the geoms that may, and `scene` tests them. `colliders` has a row for each pair of
geom types: a closed form, or a search that `library` calls. `assets` packs what the searches read.
"""
