unit_tests += [{'name': 'control_frames', 'sources': files('test_frames.c')}]
