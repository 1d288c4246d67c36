from stresscast.cli import main

main(prog_name="stresscast")
