# Installation, the image and the release files.

PREFIX ?= /usr/local
STRIP ?= strip
IMAGE ?= localhost/rdma-device-plugin:$(VERSION)
STAGING ?= $(BUILD)
IMAGE_ARCHIVE := $(STAGING)/rdma-device-plugin-image.tar
MACHINE = $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))

# The archives that the static programs take code from.
STATIC_ARCHIVES = $(filter /%,$(foreach name, \
	$(sort $(patsubst -l%,%,$(filter -l%,$(DAEMON_LIBS) $(GRPC_STATIC))) c gcc), \
	$(shell $(CC) -print-file-name=lib$(name).a)))

$(STAGING)/NOTICES: deploy/package/NOTICES.head deploy/package/notices Makefile
	$(call step,GEN)
	$(Q){ cat $<; deploy/package/notices $(STATIC_ARCHIVES); } >$@

# install_into(prefix)
define install_into
	install -D -s --strip-program=$(STRIP) -t $(1)/bin $(PROGRAMS) && \
	install -D -m 644 -t $(1)/share/doc/rdma-device-plugin LICENSE $(STAGING)/NOTICES \
		$(addprefix /usr/share/common-licenses/,LGPL-2.1 GPL-2 GPL-3 MPL-2.0)
endef

.PHONY: install image
install: $(PROGRAMS) $(STAGING)/NOTICES ## Install the programs under PREFIX
	@echo "INSTALL $(DESTDIR)$(PREFIX)"
	$(Q)$(call install_into,"$(DESTDIR)$(PREFIX)")

$(STAGING)/rootfs: $(PROGRAMS) $(STAGING)/NOTICES deploy/package/rootfs
	$(call step,GEN)
	$(Q)rm -rf $@ $@.new
	$(Q)$(call install_into,$@.new/usr)
	$(Q)CC="$(CC)" deploy/package/rootfs $@.new
	$(Q)mv $@.new $@

image: $(STAGING)/rootfs ## Build the container image as an archive
	@echo "IMAGE $(IMAGE_ARCHIVE)"
	$(Q)$(PYTHON) deploy/package/image.py --name $(IMAGE) --machine $(MACHINE) $< $(IMAGE_ARCHIVE)

DIST := $(BUILD)/dist
RELEASE := rdma-device-plugin-$(VERSION)
SOURCE_ARCHIVE := $(DIST)/$(RELEASE)-source.tar.gz
SOURCE_FILES := $(wildcard .ci .clang-format .clang-tidy .gitignore Containerfile LICENSE Makefile \
	README.md pyproject.toml cmd deploy docs pkg test)
TAR := tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --mode=u+w,go=u-w \
	--mtime=@$(or $(SOURCE_DATE_EPOCH),0)

.PHONY: dist dist-source manifests test-cross test-clean-room
# It lists files itself rather than ask git, so that it also works from an unpacked archive.
dist-source:
	@mkdir -p $(DIST)
	@echo "TAR $(SOURCE_ARCHIVE)"
	$(Q)$(TAR) --exclude=__pycache__ --transform='s,^,$(RELEASE)/,S' -f $(SOURCE_ARCHIVE) $(SOURCE_FILES)

dist: dist-source image ## Build the release files
	@echo "DIST $(DIST)"
	$(Q)rm -rf $(STAGING)/archive
	$(Q)$(call install_into,$(STAGING)/archive/$(RELEASE))
	$(Q)$(TAR) -f $(DIST)/$(RELEASE)-linux-$(MACHINE).tar.gz -C $(STAGING)/archive $(RELEASE)
	$(Q)cp $(IMAGE_ARCHIVE) $(DIST)/$(RELEASE)-image-$(MACHINE).tar
	$(Q)helm package deploy/helm --destination $(DIST)
	$(Q)cd $(DIST) && sha256sum $(RELEASE)[-.]* >SHA256SUMS

manifests: ## Render deploy/manifests from the chart
	deploy/package/manifests deploy/manifests

CROSS_ARCHITECTURES ?= arm64 ppc64el
test-cross: deps-cross ## Run the unit tests for arm64 and ppc64le
	+@set -e; for architecture in $(CROSS_ARCHITECTURES); do \
		deploy/package/cross $$architecture $(BUILD)/$$architecture; \
	done

test-clean-room: dist-source
	deploy/package/clean-room $(SOURCE_ARCHIVE) $(CLEAN_ROOM_TARGETS)
