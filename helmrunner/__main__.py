from helmrunner.cli.main import main

main()
