# Publishes the book. In the repository's settings, under Pages, choose "GitHub Actions" as the source.
name: Book
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
concurrency: pages

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with: { python-version-file: .python-version }
      - run: ./run_all.sh book
      - uses: actions/upload-pages-artifact@v4
        with: { path: runs/book/html }

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
