task: >-
  page_count in paging.py loses the last page when it isn't full: 21 items at 10 per page should be 3 pages. Please fix
  it and save the file as paging_fixed.py.
expect: [paging_fixed.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    page_count = runpy.run_path('../outputs/paging_fixed.py')['page_count']
    cases = [(21, 10, 3), (20, 10, 2), (1, 5, 1), (99, 7, 15)]
    sys.exit(any(page_count(items, per_page) != pages for items, per_page, pages in cases))
    "
