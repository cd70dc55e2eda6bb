from foo_operator.cli import main

main()
