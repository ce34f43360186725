from stream_logit.cli.main import main

main()
