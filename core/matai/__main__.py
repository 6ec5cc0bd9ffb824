from matai.cli import main

main()
