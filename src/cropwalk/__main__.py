from cropwalk.cli.app import main

main()
