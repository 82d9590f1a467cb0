from vidcl.cli import main

main()
