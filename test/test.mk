# The test tiers. Targets that install dependencies compile in their recipes, afterwards.

# The node tier makes namespaces and mounts.
PYTEST = $(AS_ROOT) RDMA_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest

# `make test` gives each tier an empty folder here, and sums up what the tier leaves in it.
RESULTS :=
# results(tier): the flags with which pytest records its outcome. The file is made here, so that
# it is the user's to read when pytest runs through sudo.
results = $(if $(RESULTS),$(file >$(RESULTS)/$(1).xml)--junitxml=$(RESULTS)/$(1).xml)

AS_NEEDED := -Wl,--as-needed
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
$(eval $(call flavour,asan,$$(CC) -O0 -g $$(SANITIZERS)))

UNIT_SOURCES := $(wildcard test/unit/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard test/unit/*.c))
UNIT_PROGRAMS := $(UNIT_SOURCES:test/unit/%.c=$(BUILD)/unit/%)

.SECONDARY: $(call objects,asan,$(UNIT_SOURCES) $(UNIT_SUPPORT))
$(BUILD)/unit/%: $(call objects,asan,test/unit/%.c $(UNIT_SUPPORT)) $(BUILD)/asan/libpkg.a
	$(call link_with,$(CC) $(SANITIZERS),$(AS_NEEDED) -lcmocka $(DAEMON_LIBS) -lm)

TIERS := unit=test-unit 'fast node=test-node' 'fuzz seeds=fuzz-replay' 'slow node=test-slow' \
	lab=test-lab

.PHONY: test test-fast test-unit test-node test-slow
test: deps ## Run the unit, fuzz seed, node and lab tests
	@PYTHONPATH=test/support $(PYTHON) -m tiers --make='$(MAKE) --no-print-directory' $(TIERS)

test-fast: deps-test ## Run the unit tests and the quick node tests
	@$(MAKE) --no-print-directory all $(UNIT_PROGRAMS)
	@$(MAKE) --no-print-directory test-unit
	@$(MAKE) --no-print-directory test-node

test-unit: $(UNIT_PROGRAMS)
	@for program in $^; do \
		log=$(or $(RESULTS),$(BUILD)/unit)/$${program##*/}.cmocka; \
		$$program >$$log 2>&1; status=$$?; cat $$log; [ $$status = 0 ] || exit $$status; \
	done

# Most node tests wait on the daemon's timers, so more workers than cores pay.
TEST_JOBS ?= $(shell echo $$(($$(nproc) * 3)))

test-node: all
	$(PYTEST) -n $(TEST_JOBS) -m 'not slow' $(call results,fast) test/node

test-slow: all ## Run the slow node tests
	$(PYTEST) -n auto -m slow $(call results,slow) test/node

# rdma-cni under the sanitizers. The calls that need an adapter go to test/support/cni/adapter.py.

ADAPTER_CALLS := netlink_send vf_get link_get link_get_by_index link_list link_ipoib_message \
	nic_rebind netlink_open rdma_index_of netns_open_sysfs

$(BUILD)/test/rdma-cni-modelled: $(call objects,asan,cmd/rdma-cni/main.c test/support/cni/adapter.c) \
		$(BUILD)/asan/libpkg.a
	$(call link_with,$(CC) $(SANITIZERS),$(ADAPTER_CALLS:%=-Wl,--wrap=%) $(NETLINK_LIBS) -ljansson)

test-node test-slow: $(BUILD)/test/rdma-cni-modelled

# The daemon, with the calls that change an adapter sent to test/support/hosts/driver.py.

DRIVER_CALLS := file_write_value netlink_send netlink_ask vf_list link_get clock_gettime
GRPC_SHARED := -lgrpc_unsecure -lgpr -labsl_synchronization -lm

$(BUILD)/test/rdma-device-plugin-modelled: $(call objects,release,test/support/hosts/driver.c) \
		$(call program,rdma-device-plugin)
	$(call link,$(DRIVER_CALLS:%=-Wl,--wrap=%) $(DAEMON_LIBS) $(GRPC_SHARED))

test-node test-slow: $(BUILD)/test/rdma-device-plugin-modelled

# Many nodes in one process, each claiming its number with the daemon's code.

$(BUILD)/test/claimants: $(call objects,release,test/support/apiserver/claimants.c) \
		$(BUILD)/release/libpkg.a
	$(call link,$(DAEMON_LIBS))

test-slow: $(BUILD)/test/claimants

# The random walk: test-slow has a short one. Its CNI has the model without the sanitizers.

WALK_CNI := $(BUILD)/test/rdma-cni-modelled-fast
WALK_SEEDS ?= 1 2 3 4 5
WALK_STEPS ?= 1000

$(WALK_CNI): $(call objects,release,cmd/rdma-cni/main.c test/support/cni/adapter.c) \
		$(BUILD)/release/libpkg.a
	$(call link,$(STATIC) $(ADAPTER_CALLS:%=-Wl,--wrap=%) $(NETLINK_LIBS) -ljansson)

.PHONY: test-walk
test-slow: $(WALK_CNI)
test-walk: all $(WALK_CNI) ## Walk WALK_STEPS random steps for each of WALK_SEEDS, in both modes
	$(AS_ROOT) RDMA_BUILD=$(abspath $(BUILD)) RDMA_WALK_SEEDS="$(WALK_SEEDS)" \
		RDMA_WALK_STEPS=$(WALK_STEPS) $(PYTHON) -m pytest -n $(TEST_JOBS) -rP \
		test/node/daemon/test_walk.py

# The daemon's node tests again, on a daemon built with ASan and UBSan, or with ThreadSanitizer.

DAEMON_SOURCES := $(wildcard cmd/rdma-device-plugin/*.c)
DAEMON_TESTS ?= test/node/daemon

RACES := $(abspath $(BUILD))/tsan/races
ORDERED_CALLS := grpc_call_start_batch grpc_server_request_call grpc_server_shutdown_and_notify \
	grpc_completion_queue_next grpc_channel_create_from_fd grpc_server_add_channel_from_fd
TSAN_LINK := -fsanitize=thread $(ORDERED_CALLS:%=-Wl,--wrap=%)
$(eval $(call flavour,tsan,$$(CC) -O0 -g -fsanitize=thread))
$(BUILD)/tsan/test/support/tsan.o: CPPFLAGS += -DREPORT_PATH='"$(RACES)/report"'

# sanitized(flavour, flags for the link, more sources): the daemon and its modelled twin.
define sanitized
$(BUILD)/$(1)/test/rdma-device-plugin-modelled: WRAP := $(DRIVER_CALLS:%=-Wl,--wrap=%)
$(BUILD)/$(1)/test/rdma-device-plugin-modelled: $(call objects,$(1),test/support/hosts/driver.c)
$(BUILD)/$(1)/bin/rdma-device-plugin $(BUILD)/$(1)/test/rdma-device-plugin-modelled: \
		$(call objects,$(1),$(DAEMON_SOURCES) $(3)) $(BUILD)/$(1)/libpkg.a
	$$(call link_with,$$(CC) $(2) $$(WRAP),$$(DAEMON_LIBS) $$(GRPC_SHARED))

.PHONY: $(1)-programs
$(1)-programs: all $(WALK_CNI) $(BUILD)/$(1)/bin/rdma-device-plugin \
		$(BUILD)/$(1)/test/rdma-device-plugin-modelled
	@cp $(BUILD)/bin/rdma-cni $(BUILD)/bin/rdma-check $(BUILD)/$(1)/bin
	@cp $(WALK_CNI) $(BUILD)/$(1)/test
	@cp $(WALK_CNI) $(BUILD)/$(1)/test/rdma-cni-modelled
endef

$(eval $(call sanitized,asan,$$(SANITIZERS)))
$(eval $(call sanitized,tsan,$$(TSAN_LINK),test/support/tsan.c))

daemon_tests = $(AS_ROOT) RDMA_BUILD=$(abspath $(BUILD)/$(1)) $(PYTHON) -m pytest -n $(TEST_JOBS) \
	-m 'not unsanitized' $(DAEMON_TESTS)

.PHONY: test-sanitized test-threads
test-sanitized: asan-programs ## Run the daemon's node tests under ASan and UBSan
	$(call daemon_tests,asan)

test-threads: tsan-programs ## Run the daemon's node tests under ThreadSanitizer
	@rm -rf $(RACES) && mkdir $(RACES)
	$(call daemon_tests,tsan) || { grep -rh '' $(RACES); exit 1; }
	@! grep -rh '' $(RACES)

# A libFuzzer program for each test/fuzz/fuzz_<name>.c, seeded from test/fuzz/corpus/<name>/.
# `make fuzz-replay` runs the seeds once. `make fuzz` (or `make fuzz-<name>`) searches for
# FUZZ_SECONDS each, and keeps what it finds, crashing inputs included, under $(BUILD)/fuzz.

CLANG ?= clang
FUZZ_SECONDS ?= 600
FUZZ_SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
$(eval $(call flavour,fuzzing,$$(CLANG) -O1 -g -fsanitize=fuzzer-no-link $$(FUZZ_SANITIZERS)))

FUZZ_NAMES := $(patsubst test/fuzz/fuzz_%.c,%,$(wildcard test/fuzz/fuzz_*.c))
FUZZ_RUNS := $(FUZZ_NAMES:%=fuzz-%)
FUZZ_REPLAYS := $(FUZZ_NAMES:%=fuzz-replay-%)
FUZZ_OPTIONS = -timeout=20 -malloc_limit_mb=64 -artifact_prefix=$(BUILD)/fuzz/$*-

.SECONDARY: $(call objects,fuzzing,$(wildcard test/fuzz/fuzz_*.c))
$(BUILD)/fuzz/fuzz_%: $(call objects,fuzzing,test/fuzz/fuzz_%.c) $(BUILD)/fuzzing/libpkg.a
	$(call link_with,$(CLANG) -fsanitize=fuzzer $(FUZZ_SANITIZERS),$(AS_NEEDED) $(DAEMON_LIBS))

.PHONY: fuzz fuzz-replay $(FUZZ_RUNS) $(FUZZ_REPLAYS)
fuzz: $(FUZZ_RUNS) ## Fuzz every parser for FUZZ_SECONDS
fuzz-replay: $(FUZZ_REPLAYS) ## Run the fuzzers' seeds once

# logged(command): libFuzzer is talkative, so its output is shown only after a failure.
logged = $(1) >$(FUZZ_LOG) 2>&1 || { tail -n 80 $(FUZZ_LOG); exit 1; }
FUZZ_LOG = $(if $(RESULTS),$(RESULTS)/$@.libfuzzer,$(BUILD)/fuzz/$@.log)

$(FUZZ_RUNS): fuzz-%: $(BUILD)/fuzz/fuzz_%
	@mkdir -p $(BUILD)/fuzz/found/$*
	@$(call logged,$< $(FUZZ_OPTIONS) -max_total_time=$(FUZZ_SECONDS) \
		$(addprefix -dict=,$(wildcard test/fuzz/$*.dict)) \
		$(BUILD)/fuzz/found/$* test/fuzz/corpus/$*)
	@echo "$@: $$(grep '^Done' $(FUZZ_LOG))"

$(FUZZ_REPLAYS): fuzz-replay-%: $(BUILD)/fuzz/fuzz_%
	@$(call logged,$< $(FUZZ_OPTIONS) test/fuzz/corpus/$*/*)
	@echo "$@: $$(grep -c '^Executed' $(FUZZ_LOG)) inputs"

# make bench [BENCH_FLAGS=--help]. RDMA_PEERS names a folder with the peers' binaries.

$(BUILD)/bench/floor: $(BUILD)/release/test/bench/floor.o $(BUILD)/release/libpkg.a
	$(call link,$(STATIC) $(GRPC_STATIC))

$(BUILD)/bench/read_json: $(BUILD)/release/test/bench/read_json.o $(BUILD)/release/libpkg.a
	$(call link,$(STATIC) -ljansson)

.PHONY: bench
bench: deps-test ## Measure speed and memory
	@$(MAKE) --no-print-directory all image $(BUILD)/bench/floor $(BUILD)/bench/read_json \
		$(BUILD)/test/rdma-device-plugin-modelled >&2
	@$(AS_ROOT) RDMA_BUILD=$(abspath $(BUILD)) PYTHONPATH=test:test/support $(PYTHON) -m bench $(BENCH_FLAGS)
