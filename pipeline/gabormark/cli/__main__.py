from gabormark.cli.main import main

main()
