connections:
  warehouse: {kind: postgres, url: "${WAREHOUSE_URL}"}

jobs:
  hello:
    steps:
      greet: {shell: 'echo "Hello from $(uname -n)"'}
