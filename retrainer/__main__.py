from retrainer.cli.main import main

main()
