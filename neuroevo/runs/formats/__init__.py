"""What is in each stored file, and how files of earlier versions are brought up to date."""
