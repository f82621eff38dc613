GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := $(CURDIR)/bin/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint
NFPM_VERSION := v2.48.0
NFPM := $(CURDIR)/bin/nfpm-$(NFPM_VERSION)/nfpm

MODULES := . bench internal/sys/simd/gen
CONCURRENT := ./walcodec ./journal ./internal/backup ./internal/wal ./internal/compress/column ./internal/sys/workers ./internal/sys/durable ./internal/gpfdist \
	./internal/link ./internal/link/wirecodec ./internal/sys/metrics ./internal/storage/dir ./internal/storage/remote ./internal/archive/stream ./internal/wal/transcode

export CGO_ENABLED := 0
# Cached findings name their files by full path, so checkouts cannot share them.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: build test soak race tidy lint cross dist distcheck bench deps clean

build:
	@go build -buildvcs=auto -trimpath -o bin/pgcinch ./cmd/pgcinch

# The end-to-end tests build and run programs, which go's test cache cannot see.
# The second call of the script repeats its warnings where they will be read.
test: deps
	go test -count=1 -timeout 30m ./...
	go test -short -tags purego ./internal/sys/simd ./internal/compress/column ./internal/compress/mix ./internal/pg/xlog ./internal/pg/imagelz
	go -C bench test ./...
	@scripts/install-test-deps --check

# Backups and restores under load, kills and full disks, on every store, and under Patroni.
soak:
	@scripts/install-test-deps --soak
	go test -count=1 -timeout 60m -tags soak -run '^TestSoak' ./internal/e2e ./internal/backup ./internal/compress/pack ./internal/pg/toast ./walcodec

# The race detector needs cgo; the product does not. The receiver's tests need a server, which -short leaves out.
race:
	CGO_ENABLED=1 go test -race -short $(CONCURRENT)
	CGO_ENABLED=1 go test -race -count=1 ./internal/wal/receive

# The benchmarks import the product, so a change to its go.mod can change theirs.
tidy:
	for module in $(MODULES); do go -C $$module mod tidy || exit; done

lint: $(GOLANGCI_LINT)
	for module in $(MODULES); do go -C $$module mod tidy -diff || { echo 'Run make tidy.'; exit 1; }; done
	go vet -tags soak ./...
	go -C bench vet ./...
	go -C internal/sys/simd/gen vet ./...
	$(GOLANGCI_LINT) run
	cd bench && $(GOLANGCI_LINT) run

$(GOLANGCI_LINT):
	scripts/install-linter $(GOLANGCI_LINT_VERSION) $(dir $(@D))

# One target has both the other processor and the other system. `make dist` builds all four.
cross:
	GOOS=darwin GOARCH=arm64 go build ./...

dist: $(NFPM)
	scripts/make-dist $(NFPM)

distcheck: dist
	scripts/check-dist

$(NFPM):
	GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

# For example: make bench BENCHFLAGS='-slow -major 13'
bench: deps build
	@go -C bench run . $(BENCHFLAGS)

deps:
	@scripts/install-test-deps

clean:
	rm -rf bin dist bench/corpus
