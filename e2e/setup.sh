#!/bin/sh
# Installs the official Python and Node SDKs, and LangChain, into testdata/, where the tests look for them.
set -eu
cd "$(dirname "$0")/testdata"
test -x .venv/bin/pip || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
npm install --no-package-lock --no-audit --no-fund --loglevel=error
