from taskloom.cli import main

main(prog_name="taskloom")
