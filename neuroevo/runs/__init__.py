"""What a run leaves behind and shows: its folder, checkpoint, dashboards and progress."""
