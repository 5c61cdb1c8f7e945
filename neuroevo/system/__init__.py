"""What any program needs: files, the console, signals, processes and the user's code."""
