task: >-
  写个 Python 函数 mask_phone(phone)：传入 11 位手机号字符串，返回把中间四位换成 **** 的字符串，比如 "13800001234" 返回 "138****1234"。放在 mask.py 里。
expect: [mask.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    module = runpy.run_path('../outputs/mask.py')
    cases = [(('13800001234',), '138****1234'), (('19912345678',), '199****5678'), (('11111111111',), '111****1111')]
    sys.exit(any(module['mask_phone'](*given) != wanted for given, wanted in cases))
    "
