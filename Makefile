.PHONY: demo dist gpu-bundle test test-backends test-browser test-chart test-cluster bench setup
.NOTPARALLEL:

demo: setup
	$(CARGO) build --release --locked
	target/release/benchfleet run examples/gemm.toml --budget 24

DIST = benchfleet-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux
dist: setup
	$(CARGO) build --release --locked
	tar --create --gzip --file target/$(DIST).tar.gz --owner 0 --group 0 --transform 's,^,$(DIST)/,' \
		README.md CHANGELOG.md LICENSE-* docs examples deploy --directory target/release benchfleet

# Writes what scripts/gpu-check needs on an offline machine to target/gpu-bundle.
gpu-bundle: setup
	$(CARGO) build --release --locked
	scripts/gpu-bundle

test: setup
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	shellcheck .ci/run examples/*.sh deploy/slurm/* tests/cluster/run tests/cluster/node tests/cluster/build-images \
		$(filter-out %.py,$(wildcard scripts/*))
	scripts/python-tools 'ruff==0.*' 'mypy<3'
	$(PYTHON)/ruff check --no-cache . && $(PYTHON)/ruff format --no-cache --check $(wildcard */*.py tests/*/*.py)
	$(PYTHON)/mypy --strict --ignore-missing-imports --cache-dir target/mypy $(wildcard scripts/*.py examples/*.py)
	$(CARGO) test --workspace --locked

# Tests HIP and CUDA without a GPU, using the real compilers and fake drivers built against the real headers.
test-backends: setup
	scripts/setup-backends
	cppcheck --quiet --error-exitcode=1 --enable=warning,performance,portability --language=c++ --std=c++17 \
		'-DFAKE_DRIVER_SOURCES=""' tests/fake-drivers/*.cpp tests/fake-drivers/kernel.hpp benches/pipeline/*.cpp
	$(CARGO) test --workspace --locked --test e2e -- --ignored --skip in_a_browser

# Writes screenshots of the pages to target/screenshots.
test-browser:
	scripts/setup chromium chromium-driver
	$(CARGO) test --workspace --locked --test e2e -- --ignored in_a_browser

test-chart:
	scripts/setup-chart
	for values in deploy/helm/benchfleet/values.yaml tests/cluster/everything.yaml; do \
		$(CHART)/helm lint --strict --quiet deploy/helm/benchfleet --values $$values && \
		$(CHART)/helm template deploy/helm/benchfleet --values $$values >target/chart.yaml || exit 1; done
	$(CHART)/promtool test rules tests/cluster/alerts.yaml

test-cluster: setup test-chart
	PATH="$$HOME/.cargo/bin:$$PATH" tests/cluster/run

# make bench RECORDINGS=DIRECTORY also scores the search. BENCH=NAME runs one benchmark.
BENCH = portfolio proposal search pipeline wall-time load chaos
bench: $(addprefix bench-,$(BENCH))

bench-%: setup
	RECORDINGS="$(abspath $(RECORDINGS))" $(CARGO) bench --workspace --locked --bench $*

bench-chaos: setup
	CHAOS_FAULT_COUNT=180 $(CARGO) test --locked --test e2e chaos -- --nocapture

bench-wall-time: setup
	$(CARGO) build --release --locked
	scripts/python-tools kernel_tuner==1.5.0 pyopencl
	$(PYTHON)/python scripts/compare_wall_time.py target/release/benchfleet

setup:
	scripts/setup

# rustup installs cargo in ~/.cargo/bin, which is not yet on the PATH of the shell that ran the installer.
CARGO = PATH="$$HOME/.cargo/bin:$$PATH" cargo
PYTHON = target/python/bin
CHART = target/chart-tools/bin
