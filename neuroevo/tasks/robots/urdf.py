"""Reads a URDF as a model with a motor on each joint."""

from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import counted, say
from neuroevo.tasks.robots.servos import SPEED_LIMIT

_MESH_SUFFIXES = (".stl", ".obj", ".msh")  # those that MuJoCo reads
_DRIVEN = ("revolute", "continuous", "prismatic")
_VISIBLE, _HIDDEN = 1, 3  # groups of geoms
_COMPILER = {
    "fusestatic": "false",  # or the base would merge into the world
    "discardvisual": "false",
    "strippath": "false",
    "meshdir": "",
    "balanceinertia": "true",
    "boundmass": "1e-6",  # for the massless links between the axes of a compound joint
    "boundinertia": "1e-12",
}


def parse_urdf(content: bytes | str) -> Element | None:
    """Returns the <robot> of a URDF, or None for anything else."""
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        if "<robot" in repr(content) and "<mujoco model" not in repr(content):
            raise UserError(f"the URDF is not valid XML: {error}") from None
        return None
    if root.tag != "robot":
        return None
    if any("xacro" in each.tag.partition("}")[0] for each in root.iter()):
        raise UserError("the model is a xacro template; run `xacro FILE > robot.urdf` first")
    return root


def _find_mesh(name: str, folder: Path) -> Path | None:
    """Looks for the end of a mesh's path in the URDF's folder and in those above it.

    A package's folder is often renamed. A file that MuJoCo cannot read may have an STL beside it.
    """
    path = Path(unquote(name.replace("\\", "/").rpartition("://")[2]))
    tails = [Path(*path.parts[first:]) for first in range(len(path.parts))]
    suffixes = [path.suffix] if path.suffix.lower() in _MESH_SUFFIXES else [".stl", ".STL", ".obj"]
    candidates = (
        (parent / tail).with_suffix(suffix)
        for tail in tails
        for parent in (folder, *folder.parents[:3])
        for suffix in suffixes
    )
    return next((each for each in candidates if each.is_file()), None)


def _is_readable(mesh: Path) -> bool:
    spec = mujoco.MjSpec()
    spec.add_mesh(name="mesh", file=str(mesh))
    try:
        spec.compile()
    except ValueError:
        return False
    return True


def _locate_meshes(robot: Element, folder: Path) -> None:
    """Writes each mesh's full path, and leaves out those that are unusable and only drawn."""
    missing = 0
    for link in robot.findall("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            for mesh in shape.findall("geometry/mesh"):
                name = mesh.get("filename", "")
                path = _find_mesh(name, folder)
                if path and (shape.tag == "collision" or _is_readable(path)):
                    mesh.set("filename", str(path))
                elif shape.tag == "visual":
                    link.remove(shape)
                    missing += 1
                else:
                    raise UserError(
                        f"the link {link.get('name')} collides with the mesh {name}, and there is "
                        f"no such STL or OBJ file in or above {folder}"
                    )
    if missing:
        say(f"left out {missing} of the meshes, which are only drawn and cannot be found or read")


def _free_the_base(robot: Element) -> None:
    """Gives the root link a floating joint, in place of any that fixes it to a link `world`."""
    joints = robot.findall("joint")
    if any(joint.get("type") == "floating" for joint in joints):
        return
    children = {child.get("link") for child in robot.findall("joint/child")}
    roots = [link for link in robot.findall("link") if link.get("name") not in children]
    if [link.get("name") for link in roots] == ["world"]:
        for joint in joints:
            if joint.find("parent[@link='world']") is not None:
                joint.set("type", "floating")
    elif len(roots) == 1:  # MuJoCo says what is wrong with any other
        ElementTree.SubElement(robot, "link", name="world")
        joint = ElementTree.SubElement(robot, "joint", name="neuroevo/base", type="floating")
        ElementTree.SubElement(joint, "parent", link="world")
        ElementTree.SubElement(joint, "child", link=roots[0].get("name", ""))


def _number(joint: Element, tag: str, attribute: str, default: float = 0.0) -> float:
    element = joint.find(tag)
    text = default if element is None else element.get(attribute, default)
    try:
        return float(text)
    except ValueError:
        name = joint.get("name")
        raise UserError(f"the {attribute} of the joint {name} is {text!r}, and no number") from None


def _add_motors(spec: mujoco.MjSpec, robot: Element) -> None:
    """A limit of 0 or -1, as CAD exporters and Gazebo write it, means that there is none."""
    for joint in robot.findall("joint"):
        name = joint.get("name", "")
        mimic = joint.find("mimic")
        if joint.get("type") not in _DRIVEN:
            continue
        if mimic is not None:
            tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT)
            tie.name1, tie.name2 = name, mimic.get("joint", "")
            tie.data[:2] = (
                _number(joint, "mimic", "offset"),
                _number(joint, "mimic", "multiplier", 1),
            )
            continue
        effort = max(_number(joint, "limit", "effort"), 0)
        spec.joint(name).actfrcrange = [-effort, effort]  # MuJoCo reads -1 as a limit of 1
        spec.add_actuator(
            trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name, ctrlrange=[-effort, effort]
        )
        if (velocity := _number(joint, "limit", "velocity")) > 0:
            spec.add_numeric(name=SPEED_LIMIT + name, size=1, data=[velocity])


def _exclude_overlaps(spec: mujoco.MjSpec) -> None:
    """Lets the links that overlap in the rest pose pass through each other."""
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    pairs = np.unique(np.sort(model.geom_bodyid[data.contact.geom]), axis=0)
    for one, other in pairs.tolist():
        spec.add_exclude(bodyname1=model.body(one).name, bodyname2=model.body(other).name)
    if len(pairs):
        say(f"{counted(len(pairs), 'pair')} of links overlap at rest, so they do not collide")


def spec_of_urdf(robot: Element, folder: Path, has_free_base: bool) -> mujoco.MjSpec:
    """`folder` is the file's. Raises ValueError for what MuJoCo refuses."""
    _locate_meshes(robot, folder.resolve())
    if has_free_base:
        _free_the_base(robot)
    for settings in robot.findall("mujoco"):
        robot.remove(settings)
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", _COMPILER)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for geom in spec.geoms:
        geom.group = _HIDDEN if geom.contype else _VISIBLE
    _add_motors(spec, robot)
    _exclude_overlaps(spec)
    return spec
