from gabormark.commands.cli import main

main()
