from clipgist.cli.app import app

app(prog_name="clipgist")
