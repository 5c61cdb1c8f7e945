"""What a task reads after a step: MjData's fields and sensordata."""
