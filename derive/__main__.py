from derive.cli.app import main

main(prog_name="derive")
