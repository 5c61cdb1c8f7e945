from neuroevo.cli import program

program()
