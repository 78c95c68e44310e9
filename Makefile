# Each target sets up the environment that it needs.
PYTHON ?= python$(shell cat .python-version)
ENVS ?= .venvs
DEMO_EXTRAS = cpu,mypy
export ORT_DISABLE_TELEMETRY ?= 1

.PHONY: demo test test-slow benchmarks generate

demo: $(ENVS)/demo/ready
	@$(ENVS)/demo/bin/python tools/demo.py

test: $(ENVS)/test/ready
	$(ENVS)/test/bin/ruff check .
	$(ENVS)/test/bin/ruff format --check .
	$(ENVS)/test/bin/mypy
	$(ENVS)/test/bin/pytest -n auto --dist loadfile

test-slow: $(ENVS)/test/ready
	$(ENVS)/test/bin/pytest -m slow

benchmarks: $(ENVS)/benchmarks/ready
	$(ENVS)/benchmarks/bin/python -m benchmarks

generate: $(ENVS)/test/ready
	$(ENVS)/test/bin/python -m tools.generate_schemas
	$(ENVS)/test/bin/python -m tools.generate_kernels
	$(ENVS)/test/bin/python -m tools.generate_operators
	$(ENVS)/test/bin/python -m tools.generate_operator_table

$(ENVS)/%/ready: pyproject.toml .python-version
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".[$(if $(filter demo,$*),$(DEMO_EXTRAS),$*)]"
	touch $@
