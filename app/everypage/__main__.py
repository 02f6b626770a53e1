from everypage.cli import main

main()
