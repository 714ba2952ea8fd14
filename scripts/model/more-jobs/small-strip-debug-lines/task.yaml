task: >-
  app.log 太乱了，帮我把带 DEBUG 的行都去掉，其余的行保持原样和原顺序，存成 clean.log。
expect: [clean.log]
checks:
  - |
    python3 -I -c "
    import sys
    read = lambda file: list(line.rstrip() for line in file if line.strip())
    sys.exit(read(open('../outputs/clean.log', encoding='utf-8-sig')) != read(open('/mnt/checks/clean.log', encoding='utf-8')))
    "
