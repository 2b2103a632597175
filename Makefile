# Builds the three programs. Tests, linters and packages have a file each, included below.
# `make help` lists the targets that have a ## comment.

VERSION := 0.2.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
# Debian's interpreter, because the test libraries are Debian's packages.
PYTHON ?= /usr/bin/python3

MAKEFLAGS += --no-builtin-rules
ifeq ($(MAKELEVEL)$(filter -j%,$(MAKEFLAGS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

# A step prints one line. `make V=1` also shows its commands.
Q := $(if $(filter 1,$(V)),,@)
# step(verb): starts the recipe of a file.
step = @echo "$(1) $@" && mkdir -p $(@D)

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
LINK_WARNINGS := -Wl,--fatal-warnings
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -D_FORTIFY_SOURCE=3
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -DRDMA_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)/gen \
	$(NETLINK_INCLUDES)
NETLINK_INCLUDES = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libnl-route-3.0))
LINK_HARDENING := -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack
# Calls that would make a static program load shared libraries: see pkg/base/static_libc.h.
STATIC_WRAPPED := getaddrinfo freeaddrinfo getnameinfo gethostbyname getprotobyname \
	getprotobynumber getservbyname getservbyport_r dlopen
# Debian 12's glibc has no static PIE for ppc64le.
STATIC = $(if $(filter /%,$(shell $(CC) -print-file-name=rcrt1.o)),-static-pie,-static) \
	$(STATIC_WRAPPED:%=-Wl,--wrap=%) -Wl,--undefined=__wrap_getaddrinfo

NETLINK_LIBS := -lnl-route-3 -lnl-3
HTTPS_LIBS := -levent_extra -levent_openssl -lssl -lcrypto
DAEMON_LIBS := $(HTTPS_LIBS) -levent_core -lprotobuf-c -lexpat -ljansson $(NETLINK_LIBS)
# gRPC's pkg-config file leaves out the last four libraries of the group.
GRPC_STATIC = -Wl,--start-group $(shell $(PKG_CONFIG) --static --libs grpc_unsecure) \
	-lupb -laddress_sorting -lcares -lz -Wl,--end-group -lstdc++ -lm

PROTOS := $(sort $(shell find pkg -name '*.proto'))
GENERATED := $(patsubst %.proto,$(BUILD)/gen/%.pb-c.c,$(notdir $(PROTOS)))
PKG_SOURCES := $(sort $(shell find pkg -name '*.c'))
PROGRAMS := $(patsubst cmd/%/main.c,$(BUILD)/bin/%,$(wildcard cmd/*/main.c))

# Every object depends on this file, which is written only when VERSION differs from what it holds.
BUILT_VERSION := $(BUILD)/version
ifneq ($(file <$(BUILT_VERSION)),$(VERSION))
.PHONY: $(BUILT_VERSION)
endif
$(BUILT_VERSION):
	@mkdir -p $(@D) && echo $(VERSION) >$@

# objects(flavour, sources): each flavour of compiler flags has a folder of its own.
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(2))

# flavour(name, compiler and flags): rules for its objects and for its archive of pkg/.
define flavour
$(BUILD)/$(1)/%.o: %.c $(BUILT_VERSION) | $(GENERATED)
	$$(call step,CC)
	$$(Q)$(2) $$(LANGUAGE) $$(CPPFLAGS) $$(WARNINGS) -MMD -MP -c -o $$@ $$<

$(BUILD)/$(1)/libpkg.a: $(call objects,$(1),$(PKG_SOURCES) $(GENERATED))
	$$(call step,AR)
	$$(Q)rm -f $$@ && $$(AR) qcs $$@ $$^

-include $$(shell find $(BUILD)/$(1) -name '*.d' 2>/dev/null)
endef

$(eval $(call flavour,release,$$(CC) $$(CFLAGS) $$(HARDENING) -ffunction-sections -fdata-sections))

.PHONY: all clean help
all: $(PROGRAMS) ## Build the three programs

.SECONDARY: $(GENERATED)
vpath %.proto $(sort $(dir $(PROTOS)))
$(BUILD)/gen/%.pb-c.c: %.proto
	$(call step,PROTOC)
	$(Q)protoc-c --proto_path=$(<D) --c_out=$(@D) $<

program = $(call objects,release,$(wildcard cmd/$(1)/*.c)) $(BUILD)/release/libpkg.a

# link_with(compiler and flags, libraries). Objects go before archives, whichever rule named them.
define link_with
$(call step,LD)
$(Q)$(1) $(LINK_WARNINGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(2)
endef

link = $(call link_with,$(CC) $(LDFLAGS) $(LINK_HARDENING),$(1))

$(BUILD)/bin/rdma-device-plugin: $(call program,rdma-device-plugin)
	$(call link,$(STATIC) $(DAEMON_LIBS) $(GRPC_STATIC))

# This file is copied to every node, up to seven times. Symbols stay, for profiles and backtraces.
$(BUILD)/bin/rdma-cni: private override LDFLAGS += -Wl,--strip-debug
$(BUILD)/bin/rdma-cni: $(call program,rdma-cni)
	$(call link,$(STATIC) $(NETLINK_LIBS) -ljansson)

# rdma-check runs in users' images and loads their libraries, so it cannot be static. It needs
# only glibc, 2.28 or later: see cmd/rdma-check/old_glibc.c.
CHECK_WRAPPED := __libc_start_main dlopen dlsym dlerror getdents64
# Before 2.34 dlopen is in libdl, and a library with threads needs libpthread from the start.
CHECK_LIBS := -pie $(CHECK_WRAPPED:%=-Wl,--wrap=%) -l:libjansson.a \
	-Wl,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0

$(BUILD)/bin/rdma-check: $(call program,rdma-check)
	$(call link,$(CHECK_LIBS))

# Installs dependencies. A target that also compiles must list deps-<group> as its prerequisite
# and compile through $(MAKE) in its recipe, since prerequisites are made side by side.

export RDMA_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rdma-device-plugin
TOOLS_BIN := $(RDMA_CACHE)/bin
export PATH := $(TOOLS_BIN):$(PATH)

DEPS_GROUPS := $(notdir $(wildcard deploy/setup/packages/*))

.PHONY: deps $(DEPS_GROUPS:%=deps-%)
deps: ## Install what building, linting and testing need
	@deploy/setup/install build test lint lab

$(DEPS_GROUPS:%=deps-%): deps-%:
	@deploy/setup/install build $*

AS_ROOT = deploy/setup/as-root

# Tests that ran through sudo leave files of root's.
clean: ## Remove the build folder
	rm -rf $(BUILD) 2>/dev/null || $(AS_ROOT) rm -rf $(BUILD)

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18

include deploy/package/package.mk
# The Containerfile builds without the tests.
-include test/test.mk test/lab/lab.mk test/lint.mk
