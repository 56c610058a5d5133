from nearkin.cli.app import main

main()
