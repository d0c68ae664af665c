JOBS ?= $(shell nproc 2>/dev/null || echo 2)

.PHONY: all demo test test-sanitize test-threads test-oracles test-engines test-server test-pages test-python docs test-docs package lint format bench clean

all: build/build.ninja
	cmake --build --preset release --target racktwin racktwin_installed racktwin_completion

build/build.ninja: scripts/install-packages
	scripts/install-packages
	cmake --preset release
	@touch $@

demo: all
	build/racktwin plan deepseek-ai/DeepSeek-R1 --precision fastest --isl 8192 --osl 1024 --ttft 2s --tpot 20ms \
	  --system gb200-nvl72 --system hgx-h100

test: build/build.ninja
	cmake --build --preset release
	ctest --preset release -j $(JOBS)

test-sanitize: build/build.ninja
	cmake --preset sanitize
	cmake --build --preset sanitize
	ctest --preset sanitize -j $(JOBS)

test-threads: build/build.ninja
	scripts/test-threads

test-server: all
	scripts/test-server

test-oracles: all
	cmake --build --preset release --target oracle_probe
	scripts/test-oracles

test-engines: all
	scripts/test-engines

test-pages: all
	scripts/test-pages

test-python: all
	scripts/test-python

package: all
	scripts/install-packages dpkg-dev file
	cmake --preset release
	cpack --config build/CPackConfig.cmake

docs: all
	scripts/build-docs

test-docs: docs
	scripts/install-packages curl
	cmake --build --preset release --target $(addprefix racktwin-fit-,fabric job kernels memory power training)
	python3 -m unittest discover -q -s tests/docs
	python3 tests/docs/run.py

lint: build/build.ninja
	scripts/lint

format:
	scripts/lint --format

bench: all
	scripts/install-packages time
	cmake --build --preset release --target benchmarks
	python3 bench/scaling.py
	python3 bench/agents.py
	python3 bench/fleet.py
	python3 bench/questions.py
	python3 bench/server_streams.py
	for each in build/*_bench; do $$each || exit; done

clean:
	rm -rf build build-*
