"""What people do on the pages, in their own words."""


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def follow(scope, name):
    scope.get_by_role("link", name=name, exact=True).click()


def confirm(page, name, scope=None):
    press(scope or page, name)
    press(page.get_by_role("alertdialog"), name)


def upload(page, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Upload a file")
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})


def type_sql(scope, sql):
    scope.locator(".ace_editor:visible:not(.ace_autocomplete)").first.click()
    keyboard = getattr(scope, "page", scope).keyboard
    keyboard.press("Control+a")
    keyboard.insert_text(sql)
