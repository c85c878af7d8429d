from simtrue_flows.cli import main

main()
