from rightofway.cli.main import main

main()
