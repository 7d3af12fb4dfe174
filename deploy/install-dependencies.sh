#!/bin/bash
# Installs what the project depends on, at the versions of constraints.txt unless a file of PINS has others.
# Usage: install-dependencies.sh REQUIREMENT [PINS]
set -euo pipefail

awk -F == '/^[^#]/ && !seen[tolower($1)]++' "${@:2}" constraints.txt > /tmp/constraints.txt
# The build backend wants these two, though the project itself is left out.
mkdir -p src/clipgist
touch README.md src/clipgist/__init__.py
pip install --constraint /tmp/constraints.txt "$1"
pip uninstall --yes clipgist
