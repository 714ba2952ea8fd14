task: >-
  Pull every request with status 404 out of access.log and save those lines, unchanged, to notfound.log.
expect: [notfound.log]
checks:
  - |
    python3 -I -c "
    import sys
    read = lambda file: sorted(line.rstrip() for line in file if line.strip())
    sys.exit(read(open('../outputs/notfound.log', encoding='utf-8-sig')) != read(open('/mnt/checks/notfound.log', encoding='utf-8')))
    "
