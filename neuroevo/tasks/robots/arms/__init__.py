"""robot/reach, and the kinematics of the arm that it is for."""
