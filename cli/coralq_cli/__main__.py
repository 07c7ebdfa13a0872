from coralq_cli.main import main

main()
