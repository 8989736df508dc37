from wsiseg.cli.main import main

main()
