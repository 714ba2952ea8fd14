task: >-
  Turn closing.txt into a Markdown list by putting "- " in front of every line. No heading or other changes. Save it
  as closing.md.
expect: [closing.md]
checks:
  - |
    python3 -I -c "
    import sys
    read = lambda file: list(line.rstrip() for line in file if line.strip())
    sys.exit(read(open('../outputs/closing.md', encoding='utf-8-sig')) != read(open('/mnt/checks/closing.md', encoding='utf-8')))
    "
