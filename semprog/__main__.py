"""`python -m semprog` is the `semprog` command."""

from semprog.cli import main

if __name__ == "__main__":
    main(prog_name="semprog")
