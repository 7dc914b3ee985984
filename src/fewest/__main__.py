from fewest.cli import app

app(prog_name="fewest")
