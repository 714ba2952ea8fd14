task: >-
  想知道这个月交通一共花了多少钱。请把 支出.csv 里类别为“交通”的金额加起来，结果写到 交通费.txt，只要数字。
expect: [交通费.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/交通费.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 3177) < 0.001)
    "
