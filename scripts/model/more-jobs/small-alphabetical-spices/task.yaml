task: >-
  alphabetize spices.txt (A to Z, one per line), save as shelf.txt
expect: [shelf.txt]
checks:
  - |
    python3 -I -c "
    import sys
    read = lambda file: list(line.strip().strip(chr(34)) for line in file if line.strip())
    sys.exit(read(open('../outputs/shelf.txt', encoding='utf-8-sig')) != read(open('/mnt/checks/shelf.txt', encoding='utf-8')))
    "
