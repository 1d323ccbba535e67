# The candidates' programs. bench.py finds them by the names that rows.py gives.
add_languages('cpp', native: false)

subdir('durable')
