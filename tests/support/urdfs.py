"""A quadruped as a CAD exporter writes it: a package with a URDF and its meshes."""

import itertools
import struct
from pathlib import Path

import numpy as np

LEGS = {"fl": (1, 1), "fr": (1, -1), "rl": (-1, 1), "rr": (-1, -1)}


def box_stl(size):
    """In millimeters."""
    triangles = []
    for axis, side in itertools.product(range(3), (-1, 1)):
        square = np.roll([[side, -1, -1], [side, 1, -1], [side, 1, 1], [side, -1, 1]], axis, 1)
        square = square[::side] * np.array(size) * 500
        triangles += [square[[0, 1, 2]], square[[0, 2, 3]]]
    faces = (struct.pack("<12fH", 0, 0, 0, *each.ravel(), 0) for each in triangles)
    return bytes(80) + struct.pack("<I", len(triangles)) + b"".join(faces)


def link(name, mass, shape, z=0.0, visual=None):
    origin = f'<origin xyz="0 0 {z}"/>'
    moments = " ".join(
        f'i{a}{b}="{0.002 * mass * (a == b)}"' for a, b in ["xx", "yy", "zz", "xy", "xz", "yz"]
    )
    return f"""<link name="{name}">
      <inertial> {origin} <mass value="{mass}"/> <inertia {moments}/> </inertial>
      <visual> {origin} <geometry> {visual or shape} </geometry> </visual>
      <collision> {origin} <geometry> {shape} </geometry> </collision> </link>"""


def joint(name, parent, child, place, axis=None, limits="-1 1"):
    lower, upper = limits.split()
    moving = f"""<axis xyz="{axis}"/>
      <limit lower="{lower}" upper="{upper}" effort="6" velocity="12"/>"""
    return f"""<joint name="{name}" type="{"revolute" if axis else "fixed"}">
      <parent link="{parent}"/> <child link="{child}"/> <origin xyz="{place}"/>
      {moving if axis else ""} </joint>"""


def mesh(file):
    return f'<mesh filename="package://puppy_description/meshes/{file}" scale="0.001 0.001 0.001"/>'


def leg(name, x, y):
    """Its joints are listed from the foot upwards, and it is straight at rest."""
    thigh, shin = f"{name}_thigh", f"{name}_shin"
    parts = [
        link(f"{name}_foot", 0.02, '<sphere radius="0.018"/>'),
        link(shin, 0.06, mesh("leg.STL"), -0.05),
        link(thigh, 0.2, mesh("leg.STL"), -0.05),
        link(f"{name}_hip", 0.15, '<cylinder radius="0.03" length="0.03"/>'),
        joint(f"{name}_toe", shin, f"{name}_foot", "0 0 -0.13"),
        joint(f"{name}_knee_joint", thigh, shin, "0 0 -0.13", "0 1 0", "-2.5 0"),
        joint(f"{name}_pitch_joint", f"{name}_hip", thigh, f"0 {0.04 * y} 0", "0 1 0", "-1 2.5"),
        joint(f"{name}_roll_joint", "body", f"{name}_hip", f"{0.13 * x} {0.04 * y} 0", "1 0 0"),
    ]
    return "\n".join(parts)


PUPPY = f"""<?xml version="1.0" encoding="utf-8"?>
<robot name="puppy">
  <link name="base_link"/>
  {joint("base_to_body", "base_link", "body", "0 0 0")}
  {link("body", 1.8, mesh("body.STL"), visual=mesh("cover.dae"))}
  {"".join(leg(name, *place) for name, place in LEGS.items())}
  <gazebo reference="body"> <material>Gazebo/Grey</material> </gazebo>
</robot>
"""


def write_puppy(text=PUPPY, folder=Path("puppy-main")):
    """The folder's name is not the package's, as in a downloaded archive."""
    for part in ("urdf", "meshes"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "meshes/body.STL").write_bytes(box_stl([0.24, 0.1, 0.06]))
    (folder / "meshes/leg.STL").write_bytes(box_stl([0.02, 0.015, 0.1]))
    (folder / "meshes/cover.dae").write_text("<COLLADA/>")
    (folder / "urdf/puppy.urdf").write_text(text)
    return folder / "urdf/puppy.urdf"
