task: >-
  根据 保修说明.txt，电机的保修期是多少个月？只把数字写到 months.txt 里。
expect: [months.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/months.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 96) < 0.001)
    "
