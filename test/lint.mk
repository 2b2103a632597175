# The linters. They cover the tests too.

C_FILES := $(shell find cmd pkg test -name '*.[ch]')
SHELL_FILES = $(shell grep -rlE '^\#! ?/(usr/)?bin/(env )?(ba|da)?sh' .ci deploy test \
	--exclude='*.py' --exclude='*.pyc' --exclude='*.c')
TYPED_PYTHON = $(shell find deploy test/lab test/bench test/support/lint test/support/tiers \
	test/support/installed.py -name '*.py' ! -name 'test_*' ! -name conftest.py)
# The lab's C, its kernel modules included, needs headers that only its guests' release has.
TIDY_STAMPS := $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter-out test/lab/%,$(filter %.c,$(C_FILES))))
# The analyzer's default budget for each function would take most of CI's half hour.
TIDY_NODES ?= 6000
TIDY_FLAGS = $(LANGUAGE) $(WARNINGS) -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

.PHONY: lint lint-format lint-tidy lint-structure lint-python lint-shell lint-chart format
lint: deps-lint ## Run every linter
	@$(MAKE) --no-print-directory lint-format lint-structure lint-python lint-shell lint-chart lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.ok: %.c $(filter %.h,$(C_FILES)) .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@echo "TIDY $<"
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

lint-structure: $(call objects,release,$(PKG_SOURCES) $(wildcard cmd/*/*.c))
	@$(PYTHON) test/support/lint/structure.py $(BUILD)/release

lint-python:
	ruff check --quiet .
	ruff format --quiet --check .
	@MYPYPATH=test:test/support $(PYTHON) -m mypy --explicit-package-bases $(TYPED_PYTHON)

lint-shell:
	shellcheck $(SHELL_FILES)

lint-chart:
	helm lint --quiet --strict deploy/helm
	@set -e; for preset in deploy/helm/examples/*.yaml; do \
		helm lint --quiet --strict deploy/helm --values $$preset; \
	done

format: deps-lint ## Format the C and the Python
	clang-format -i $(C_FILES)
	ruff format --quiet .
