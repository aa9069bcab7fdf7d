# Each target first installs what it lacks, on Debian and Ubuntu: see scripts/install-deps.

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
WEIR_RELEASE := $(TARGET)/release/weir
SAMPLE_CAPTURE := $(TARGET)/release/examples/sample-capture
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH):$(TARGET)/tools/bin:/usr/sbin:/sbin

# What `make bench`, `make pgo` and `make deb` run on. Without them, scripts/workload.py chooses.
TRACES :=
RULES :=
WORKLOAD := --weir $(WEIR_RELEASE) $(if $(TRACES),--traces $(TRACES)) $(if $(RULES),--rules $(RULES))

.PHONY: build demo test lint bench pgo deb help
.NOTPARALLEL:

build: ## Build target/release/weir
	@scripts/install-deps build
	@cargo build --release --package weir --package weir-pcap-shim --package weir-examples \
	  --bins --lib --example sample-capture

demo: build ## Send a sample capture through triage into two bundled sensors, and keep the evidence
	@rm -rf $(TARGET)/demo && mkdir -p $(TARGET)/demo
	@$(SAMPLE_CAPTURE) $(TARGET)/demo/sample.pcap
	$(WEIR_RELEASE) split -r $(TARGET)/demo/sample.pcap -S examples/demo.rules --to sensor -n 2 -l $(TARGET)/demo \
	  --triage --evidence $(TARGET)/demo/evidence
	@printf '\nAlerts (in full in %s):\n' $(TARGET)/demo/eve.json
	@sort $(TARGET)/demo/fast.log
	@printf '\nThe packets behind each, which its capture_file names:\n'
	@ls -d $(TARGET)/demo/evidence/*

test: ## Run all tests; those on live traffic need root
	@scripts/install-deps build test
	@cargo build --workspace --lib --bins --tests
	WEIR=$(or $(WEIR),$(TARGET)/debug/weir) cargo test --workspace --no-fail-fast

lint: ## Check formatting, lints, documentation and licences
	@scripts/install-deps build lint
	scripts/lint

bench: build ## Measure the sensor, triage and a live link against Suricata: make bench [TRACES="A.pcap B.pcap"] [RULES=FILE] [FLAGS="--runs 5"]
	@scripts/install-deps suricata
	scripts/bench.py $(WORKLOAD) $(FLAGS)

pgo: build ## Build target/pgo/release/weir, optimised for TRACES and RULES
	@scripts/install-deps pgo
	scripts/pgo.py $(WORKLOAD)

deb: $(if $(filter no,$(PGO)),build,pgo) ## Build a Debian package in target/deb; PGO=no packs the plain build
	@scripts/install-deps deb
	scripts/build-deb $(if $(filter no,$(PGO)),$(WEIR_RELEASE),$(TARGET)/pgo/release/weir) $(TARGET)/deb

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-6s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
