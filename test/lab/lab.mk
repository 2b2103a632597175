# The lab tier. The programs are built in the recipes, after their dependencies are installed.

LAB = RDMA_BUILD=$(abspath $(BUILD)) test/lab/run
LAB_TESTS ?= test/lab
NODES ?= 1

.PHONY: lab-ready demo lab-up mpi-image test-lab test-lab-long test-lab-crio
lab-ready: deps-lab
	@$(MAKE) --no-print-directory dist

demo: lab-ready ## Boot the lab, install the chart and pass RDMA traffic
	@$(LAB) demo

lab-up: lab-ready ## Keep a lab of NODES nodes running until Ctrl-C
	@$(LAB) up $(NODES)

mpi-image: deps-lab ## Build the walk-through's MPI image as an archive
	@mkdir -p $(BUILD)
	@$(LAB) mpi-image $(BUILD)/mpi-example.tar

test-lab: lab-ready ## Run the lab tests
	$(LAB) test $(call results,lab) -m 'not long' $(LAB_TESTS)

test-lab-long: lab-ready ## Run the lab tests that are too long for CI
	$(LAB) test -m long $(LAB_TESTS)

CRIO_TESTS ?= $(addprefix test/lab/test_,openshift.py basics.py tenants.py faults.py gpu.py dra.py)

test-lab-crio: lab-ready ## Run lab tests on CRI-O, with the OpenShift preset
	RDMA_LAB_RUNTIME=crio $(LAB) test $(CRIO_TESTS)
